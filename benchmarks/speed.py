"""Runs episode_cpu.py and throughput.py, and draws their figures as docs/speed.png."""

import episode_cpu
import throughput
from matplotlib.figure import Figure


def bars(axes, title, values, style):
    colours = ["#2f66d8" if "rollout" in name else "#98a2b0" for name in values]
    drawn = axes.barh(list(values), list(values.values()), color=colours, height=0.6)
    axes.bar_label(drawn, fmt=style, padding=3)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set(xticks=[], xlim=(0, 1.2 * max(values.values())))
    axes.tick_params(length=0)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)


def main():
    cpu_ms, rates = episode_cpu.main(), throughput.main()
    del cpu_ms["BrowserGym, defaults"]
    figure = Figure(figsize=(9, 1.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    bars(left, "CPU time for a MiniWoB++ episode", cpu_ms, "%.0f ms")
    bars(right, "Episodes a second on 2 cores", rates, "%.1f")
    figure.savefig("docs/speed.png", dpi=100)


if __name__ == "__main__":
    main()
