"""Draws pictures and plots. It uses no pyplot, so it needs no screen and may run on any thread."""

import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncomri.plots import COLOURS, Lines, Plot, Surface, wrapped
from oncomri.report.document import Picture, StoredPicture

_SIZE_INCHES, _DPI = (4.4, 3.7), 110
_OUTLINE_COLOURS = ("#ff5a3c", "#35b6ff")


def png(item: Picture | StoredPicture | Plot, dpi: int = _DPI) -> bytes:
    if isinstance(item, StoredPicture):
        return item.path.read_bytes()
    with matplotlib.rc_context({"font.size": 9, "axes.titlesize": 10, "axes.formatter.limits": (-2, 5)}):
        tall = isinstance(item, Picture) and item.pixels.shape[0] * item.aspect > 1.5 * item.pixels.shape[1]
        figure = Figure((_SIZE_INCHES[0], _SIZE_INCHES[1] * (1.7 if tall else 1)), dpi)
        axes = figure.add_axes(
            (0.03, 0.04, 0.82, 0.85) if isinstance(item, Picture) else (0.17, 0.13, 0.78, 0.75)
        )
        # Segment names end up in titles and legends, and a dollar sign in one is not mathematics.
        axes.set_title(wrapped(item.title), parse_math=False)
        if isinstance(item, Picture):
            _draw_picture(figure, axes, item)
        else:
            axes.set_xlabel(item.x_label, parse_math=False)
            axes.set_ylabel(item.y_label, parse_math=False)
            if isinstance(item, Lines):
                _draw_lines(axes, item)
            else:
                _draw_surface(figure, axes, item)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def _draw_picture(figure: Figure, axes: Axes, picture: Picture) -> None:
    colours = matplotlib.colormaps[picture.colours].with_extremes(bad="black")
    low, high = picture.window
    image = axes.imshow(picture.pixels, colours, vmin=low, vmax=high, aspect=picture.aspect, origin="lower")
    for outline, colour in zip(picture.outlines, _OUTLINE_COLOURS, strict=False):
        if outline.any() and min(outline.shape) > 1:
            axes.contour(outline, [0.5], colors=colour, linewidths=0.9)
    for x, side in zip((0.02, 0.95), picture.sides, strict=True):
        axes.text(x, 0.5, side, transform=axes.transAxes, color="#e08a00", weight="bold")
    axes.set(xticks=[], yticks=[])
    figure.colorbar(image, ax=axes, fraction=0.05, pad=0.03, shrink=0.8, format="%g")


def _draw_lines(axes: Axes, plot: Lines) -> None:
    axes.set_prop_cycle(color=COLOURS)
    drawn = [axes.plot(curve.x, curve.y, "." if curve.points else "-")[0] for curve in plot.curves]
    axes.grid(alpha=0.25)
    if len(drawn) > 1:
        for text in axes.legend(drawn, [curve.name for curve in plot.curves], frameon=False).get_texts():
            text.set_parse_math(False)


def _draw_surface(figure: Figure, axes: Axes, plot: Surface) -> None:
    low, high = plot.diverging or (None, None)
    colours = "RdBu_r" if plot.diverging else "viridis"
    mesh = axes.pcolormesh(
        plot.x, plot.y, np.ma.masked_invalid(plot.values), cmap=colours, vmin=low, vmax=high
    )
    if plot.log_y:
        axes.set(yscale="log", ylim=(plot.y.min(), plot.y.max()))
    figure.colorbar(mesh, ax=axes)
