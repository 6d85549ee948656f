"""The optional extras, and the modules that show that each is installed."""

from importlib.util import find_spec

from rollout.core.errors import ConfigError

MODULES = {
    "agents": ("mcp", "openai", "websockets"),
    "android": ("adb_shell", "android_env"),
    "android-world": ("adb_shell", "android_env", "cv2", "fuzzywuzzy", "grpc_tools", "pydub"),
    "browsergym": ("bs4", "lxml"),
    "llm": ("openai",),
    "mobilegym": ("opencc", "tqdm"),
    "serve": ("fastapi", "mcp", "websockets"),
    "rllib": ("torch", "tree", "msgpack_numpy", "matplotlib"),
    "webarena": ("webarena_verified",),
}


def require(extra: str) -> None:
    if not all(map(find_spec, MODULES[extra])):
        raise ConfigError(
            f"this needs the '{extra}' extra: run pip install '.[{extra}]' in the checkout."
        )
