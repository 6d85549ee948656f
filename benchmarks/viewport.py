"""A step on the longest page of Python's manual, with the whole tree and the viewport's."""

from pages import DOCS, serve
from sides import run_side


def main():
    page = {"contents": (f"{serve(DOCS)}/contents.html", [("scroll(0, 400)", None)] * 3)}
    seen = {"observation": ["axtree", "screenshot"], "limits": {"step_s": 120}}
    whole, part = (
        run_side("rollout", "steps", page, tree=tree, **seen)["contents"]["ms"]
        for tree in ("whole", "viewport")
    )
    print(f"whole tree {whole:.0f} ms, viewport {part:.0f} ms: {whole / part:.1f}x")


if __name__ == "__main__":
    main()
