"""Plots as chart nodes."""

import itertools

import numpy as np
import slicer

from oncomri.plots import COLOURS, Lines, wrapped
from oncomri.scene import nodes, tables
from oncomri.scene.nodes import Node

CLASS_NAME = "vtkMRMLPlotChartNode"


def store(chart: Node, plot: Lines) -> None:
    """Replace the chart's content. Its nodes are reused, so that it can follow the mouse."""
    shown = []
    for number, (curve, colour) in enumerate(zip(plot.curves, itertools.cycle(COLOURS))):
        series = nodes.owned_or_new(chart, f"series{number}", "vtkMRMLPlotSeriesNode", curve.name)
        values = nodes.owned_or_new(series, "values", "vtkMRMLTableNode", "Plotted values")
        with slicer.util.NodeModify(series):
            # VTK complains of a curve with one point.
            copies = 2 if len(curve.x) == 1 else 1
            tables.store(values, {"x": np.repeat(curve.x, copies), "y": np.repeat(curve.y, copies)})
            series.SetName(curve.name)
            series.SetAndObserveTableNodeID(values.GetID())
            series.SetXColumnName("x")
            series.SetYColumnName("y")
            series.SetPlotType(series.PlotTypeScatter)
            series.SetLineStyle(series.LineStyleNone if curve.points else series.LineStyleSolid)
            series.SetMarkerStyle(series.MarkerStyleCircle if curve.points else series.MarkerStyleNone)
            series.SetMarkerSize(6)
            series.SetColor([channel / 255 for channel in bytes.fromhex(colour[1:])])
        shown.append(series.GetID())
    with slicer.util.NodeModify(chart):
        if shown != [chart.GetNthPlotSeriesNodeID(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]:
            chart.RemoveAllPlotSeriesNodeIDs()
            for series_id in shown:
                chart.AddAndObservePlotSeriesNodeID(series_id)
        chart.SetTitle(wrapped(plot.title))
        chart.SetXAxisTitle(plot.x_label)
        chart.SetYAxisTitle(plot.y_label)
        chart.SetLegendVisibility(len(shown) > 1)
        chart.SetTitleFontSize(13)
        chart.SetAxisTitleFontSize(13)
        chart.SetLegendFontSize(12)
