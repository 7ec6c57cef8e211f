"""The Qt under the host: Qt 6 through PySide6, or with ONCOMRI_HOST_QT=5, Qt 5.15 through PyQt5."""

import os
import sys
import types

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
QT5 = os.environ.get("ONCOMRI_HOST_QT") == "5"

if QT5:
    from PyQt5 import QtCore, QtGui, QtWidgets, uic

    Property, Signal = QtCore.pyqtProperty, QtCore.pyqtSignal
else:
    from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

    Property, Signal = QtCore.Property, QtCore.Signal

MODULES = (QtCore, QtGui, QtWidgets)


def load_ui(path, custom_widgets):
    """A form, refused if it sets a property that its widget lacks."""
    if QT5:
        for widget in custom_widgets:
            vars(sys.modules.setdefault(widget.__name__, types.ModuleType("")))[widget.__name__] = widget
        form = uic.loadUi(path)
    else:
        loader = QtUiTools.QUiLoader()
        for widget in custom_widgets:
            loader.registerCustomWidget(widget)
        form = loader.load(path)
    for child in form.findChildren(QtWidgets.QWidget):
        unknown = [bytes(name) for name in child.dynamicPropertyNames() if not bytes(name).startswith(b"_")]
        assert not unknown, f"{child.objectName()} has no property {unknown}"
    return form
