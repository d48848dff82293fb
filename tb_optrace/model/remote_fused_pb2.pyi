from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Info(_message.Message):
    __slots__ = ("graph", "inputs", "outputs", "executor", "executor_parameters", "input_types", "output_types")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TYPES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TYPES_FIELD_NUMBER: _ClassVar[int]
    graph: bytes
    inputs: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    executor: str
    executor_parameters: bytes
    input_types: _containers.RepeatedCompositeFieldContainer[TensorType]
    output_types: _containers.RepeatedCompositeFieldContainer[TensorType]
    def __init__(self, graph: _Optional[bytes] = ..., inputs: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[str]] = ..., executor: _Optional[str] = ..., executor_parameters: _Optional[bytes] = ..., input_types: _Optional[_Iterable[_Union[TensorType, _Mapping]]] = ..., output_types: _Optional[_Iterable[_Union[TensorType, _Mapping]]] = ...) -> None: ...

class TensorType(_message.Message):
    __slots__ = ("dtype", "shape")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dtype: int
    shape: bytes
    def __init__(self, dtype: _Optional[int] = ..., shape: _Optional[bytes] = ...) -> None: ...
