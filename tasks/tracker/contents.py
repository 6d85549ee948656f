"""What the tracker starts with."""

COMPONENTS = ("billing", "docs", "search", "storage")
OWNERS = ("ops", "platform", "support", "web")
SUMMARIES = (
    "Invoice totals are rounded twice",
    "Install guide skips the proxy setting",
    "Accented words are not found",
    "Backups stop at large files",
    "Refunds show the wrong currency",
    "Changelog links are broken",
    "Results repeat on the second page",
    "Thumbnails fill the disk",
    "Receipts lack the tax number",
    "Tutorial uses a removed flag",
    "Quoted phrases are split",
    "Uploads time out on slow lines",
)
