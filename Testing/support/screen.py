"""The mouse and the pixels of the application's slice views."""

import numpy as np
import slicer
from support.panels import settle

from oncomri.scene import views, volumes


def mouse(view, event, x, y):
    interactor = slicer.app.layoutManager().sliceWidget(view).sliceView().interactor()
    interactor.SetEventInformation(round(x), round(y))
    interactor.InvokeEvent(event)
    settle()


def position(view, ras):
    to_ras = slicer.util.arrayFromVTKMatrix(views.slice_node(view).GetXYToRAS())
    return np.linalg.solve(to_ras, [*ras, 1])[:2]


def rendered(view):
    """RGBA, from the bottom up."""
    settle()
    image = slicer.app.layoutManager().sliceWidget(view).sliceLogic().GetBlend()
    image.Update()
    return volumes.image_array(image.GetOutput())[0].copy()
