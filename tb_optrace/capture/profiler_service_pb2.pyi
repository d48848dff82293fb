from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ProfileRequest(_message.Message):
    __slots__ = ("duration_ms", "options", "folder", "session", "host", "reply_with_space")
    DURATION_MS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    REPLY_WITH_SPACE_FIELD_NUMBER: _ClassVar[int]
    duration_ms: int
    options: Options
    folder: str
    session: str
    host: str
    reply_with_space: bool
    def __init__(self, duration_ms: _Optional[int] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., folder: _Optional[str] = ..., session: _Optional[str] = ..., host: _Optional[str] = ..., reply_with_space: bool = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("host_level", "device_level", "version", "with_hlo", "duration_ms")
    HOST_LEVEL_FIELD_NUMBER: _ClassVar[int]
    DEVICE_LEVEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WITH_HLO_FIELD_NUMBER: _ClassVar[int]
    DURATION_MS_FIELD_NUMBER: _ClassVar[int]
    host_level: int
    device_level: int
    version: int
    with_hlo: bool
    duration_ms: int
    def __init__(self, host_level: _Optional[int] = ..., device_level: _Optional[int] = ..., version: _Optional[int] = ..., with_hlo: bool = ..., duration_ms: _Optional[int] = ...) -> None: ...

class ProfileResponse(_message.Message):
    __slots__ = ("space",)
    SPACE_FIELD_NUMBER: _ClassVar[int]
    space: bytes
    def __init__(self, space: _Optional[bytes] = ...) -> None: ...

class TerminateRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...
