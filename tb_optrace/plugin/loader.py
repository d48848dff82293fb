"""TensorBoard's entry point. A fault here would stop TensorBoard, so it imports almost nothing."""

from typing import Any

from tensorboard.plugins import base_plugin

from tb_optrace.format.tags import PLUGIN_NAME

_KEEP_ALL = 0


class OpTraceLoader(base_plugin.TBLoader):
    def fix_flags(self, flags: Any) -> None:
        # Both loaders would otherwise keep a random 10 steps of an unknown plugin.
        chosen = getattr(flags, "samples_per_plugin", None) or {}
        flags.samples_per_plugin = {PLUGIN_NAME: _KEEP_ALL, **chosen}

    def load(self, context: Any) -> Any:
        from tb_optrace.plugin.plugin import OpTracePlugin

        return OpTracePlugin(context)
