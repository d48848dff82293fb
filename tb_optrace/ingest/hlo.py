"""Optimized XLA modules: which TensorFlow ops each kernel came from."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tb_optrace.ingest import profile_pb2 as pb
from tb_optrace.ingest.planes import Plane
from tb_optrace.model.graph import HLO_MEMBERS
from tb_optrace.model.names import NOT_CREDITED, OWN_SCOPE, is_own

_CONTROL_FLOW = frozenset({"while", "call", "conditional"})
_HEAVY = frozenset({"dot", "convolution", "custom-call"})
# XLA merges equal constants, so their origin says nothing about a fusion.
_NO_WORK = frozenset({"parameter", "constant", "broadcast", "tuple", "get-tuple-element"})
_LAYOUT_ONLY = frozenset({"transpose", "copy", "bitcast", "reshape"})
_BOUNDARY_ORIGINS = frozenset({"", "XLA_Args", "XLA_Retvals"})
_DTYPES = {
    1: types_pb2.DT_BOOL,
    2: types_pb2.DT_INT8,
    3: types_pb2.DT_INT16,
    4: types_pb2.DT_INT32,
    5: types_pb2.DT_INT64,
    6: types_pb2.DT_UINT8,
    7: types_pb2.DT_UINT16,
    8: types_pb2.DT_UINT32,
    9: types_pb2.DT_UINT64,
    10: types_pb2.DT_HALF,
    11: types_pb2.DT_FLOAT,
    12: types_pb2.DT_DOUBLE,
    16: types_pb2.DT_BFLOAT16,
}


class Credit(NamedTuple):
    name: str
    type: str
    is_container: bool = False


def uncredited(kernel: str) -> Credit:
    """For a kernel such as `copy.19` that XLA made up, or whose origin it dropped."""
    opcode = kernel.partition(".")[0]
    opcode = "fusion" if "fusion" in opcode else opcode
    return Credit(NOT_CREDITED, f"XLA {opcode}", opcode in _CONTROL_FLOW)


class Module:
    def __init__(self, name: str, serialized: bytes) -> None:
        self.name = name
        self._serialized = serialized
        self._credits: dict[str, Credit] = {}

    def credit(self, kernel: str) -> Credit:
        """The one op that a kernel's time goes to: for a fusion, its heaviest."""
        if kernel not in self._credits:
            self._credits[kernel] = self._find_credit(kernel)
        return self._credits[kernel]

    def as_graph(self) -> GraphDef:
        """A node for each instruction outside a fusion, without constants' values."""
        graph = GraphDef()
        for computation in self._executed_computations():
            names = {member.id: member.name for member in computation.instructions}
            for instruction in computation.instructions:
                node = graph.node.add(name=instruction.name, op=instruction.opcode)
                node.input.extend(names[i] for i in instruction.operand_ids if i in names)
                members = list(self._members(instruction))
                origins = [m.origin.op_name for m in [*members, instruction] if _has_origin(m)]
                node.experimental_debug_info.original_node_names.extend(dict.fromkeys(origins))
                if members:
                    node.attr[HLO_MEMBERS].list.s.extend(m.opcode.encode() for m in members)
                if instruction.shape.element_type in _DTYPES:
                    node.attr["dtype"].type = _DTYPES[instruction.shape.element_type]
                    shape = node.attr["_output_shapes"].list.shape.add()
                    for size in instruction.shape.dimensions:
                        shape.dim.add(size=size)
        return graph

    def _find_credit(self, kernel: str) -> Credit:
        instruction = self._instructions.get(kernel)
        if instruction is None:
            return uncredited(kernel)
        members = list(self._members(instruction))
        heavy = [member for member in members if member.opcode in _HEAVY]
        for candidate in (*heavy, instruction, *reversed(members)):
            if _has_origin(candidate):
                origin = candidate.origin
                op_type = origin.op_type or origin.op_name.rpartition("/")[2]
                return Credit(origin.op_name, op_type, instruction.opcode in _CONTROL_FLOW)
        if self._serves_only_us(instruction):
            return Credit(OWN_SCOPE, instruction.opcode)
        if lent := self._origin_by_layout(instruction):
            return Credit(lent.op_name, lent.op_type)
        return uncredited(heavy[0].opcode if heavy else instruction.opcode)

    def _serves_only_us(self, instruction: pb.HloInstruction) -> bool:
        """Whether a nameless instruction leads only to ops that `watch` or `probe` added."""
        pending, seen, reaches_ours = [instruction], {instruction.id}, False
        while pending:
            for user in self._users.get(pending.pop().id, ()):
                named = [m.origin.op_name for m in (user, *self._members(user)) if _has_origin(m)]
                if named and not any(map(is_own, named)):
                    return False
                reaches_ours = reaches_ours or bool(named)
                if not named and user.id not in seen:
                    seen.add(user.id)
                    pending.append(user)
        return reaches_ours

    @cached_property
    def _users(self) -> dict[int, list[pb.HloInstruction]]:
        users: dict[int, list[pb.HloInstruction]] = {}
        for instruction in self._instructions.values():
            for operand in instruction.operand_ids:
                users.setdefault(operand, []).append(instruction)
        return users

    def _origin_by_layout(self, instruction: pb.HloInstruction) -> pb.HloOrigin | None:
        """Rewriting a convolution for a new layout can leave its name on the transposes alone."""
        if instruction.opcode != "convolution":
            return None
        users = self._users.get(instruction.id, ())
        operands = (i for i in self._instructions.values() if i.id in instruction.operand_ids)
        origins = {
            part.origin.op_name: part.origin
            for neighbour in (*users, *operands)
            for part in (neighbour, *self._members(neighbour))
            if part.opcode in _LAYOUT_ONLY and "Conv" in part.origin.op_type
        }
        return origins.popitem()[1] if len(origins) == 1 else None

    def _members(self, instruction: pb.HloInstruction) -> Iterator[pb.HloInstruction]:
        if instruction.opcode == "fusion":
            for computation in self._called(instruction):
                yield from (m for m in computation.instructions if m.opcode not in _NO_WORK)

    def _called(self, instruction: pb.HloInstruction) -> list[pb.HloComputation]:
        return [self._computations[i] for i in instruction.called_ids if i in self._computations]

    def _executed_computations(self) -> list[pb.HloComputation]:
        found = [c for c in self._proto.computations if c.id == self._proto.entry_id]
        seen = {self._proto.entry_id}
        for computation in found:
            for instruction in computation.instructions:
                if instruction.opcode in _CONTROL_FLOW:
                    found.extend(c for c in self._called(instruction) if c.id not in seen)
                    seen.update(instruction.called_ids)
        return found

    @cached_property
    def _proto(self) -> pb.HloModule:
        try:
            return pb.Hlo.FromString(self._serialized).module
        except DecodeError:
            return pb.HloModule()  # Its kernels are still timed, and shown as not credited.

    @cached_property
    def _computations(self) -> dict[int, pb.HloComputation]:
        return {computation.id: computation for computation in self._proto.computations}

    @cached_property
    def _instructions(self) -> dict[str, pb.HloInstruction]:
        return {i.name: i for c in self._proto.computations for i in c.instructions}


def _has_origin(instruction: pb.HloInstruction) -> bool:
    return instruction.origin.op_name not in _BOUNDARY_ORIGINS


class Modules:
    """The modules of a profile, named `name(program id)`. Each is parsed once."""

    def __init__(self) -> None:
        self.by_name: dict[str, Module] = {}

    def update(self, plane: Plane) -> None:
        known, self.by_name = self.by_name, {}
        for kind in plane.proto.event_kinds.values():
            if kind.name in known:
                self.by_name[kind.name] = known[kind.name]
            elif isinstance(data := plane.stats(kind.stats).get("Hlo Proto"), bytes):
                self.by_name[kind.name] = Module(kind.name, data)

    def find(self, name: str, program_id: object) -> Module | None:
        exact = self.by_name.get(f"{name}({program_id})")
        return exact or next(iter(self.starting_with(f"{name}(")), None)

    def starting_with(self, prefix: str) -> list[Module]:
        return [module for name, module in self.by_name.items() if name.startswith(prefix)]
