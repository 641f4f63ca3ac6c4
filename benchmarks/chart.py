"""The bar chart of docs/performance.md."""


def draw(milliseconds: dict[str, float], ours: str, path: str) -> None:
    import matplotlib  # here, as every client's process imports this module
    from matplotlib.figure import Figure

    names = sorted(milliseconds, key=milliseconds.__getitem__, reverse=True)
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    axes = figure.subplots()
    colours = ["#1f6f5c" if name == ours else "#b8bec6" for name in names]
    bars = axes.barh(names, [milliseconds[name] for name in names], 0.65, color=colours)
    axes.bar_label(bars, fmt="%.2f ms", padding=4)
    axes.set_title("Closing one step durably on Postgres: the median, less is better", loc="left")
    axes.margins(x=0.12)
    axes.tick_params(left=False, bottom=False, labelbottom=False)
    axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bythebook"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
