"""What the Slicer application adds to slicer-core: the scene with its logics, the modules, and the log."""

import importlib
import logging
import sys
import tempfile
import traceback
import types
from pathlib import Path

import slicer
import vtk
from host import binding, pythonqt, scripted, widgets

_LOGICS = ("Volumes", "Segmentations", "Sequences", "Tables", "Plots", "Markups")


class _Log(logging.Handler):
    """Warnings and errors from VTK, Qt and Python, and exceptions that escape a slot."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self._entries = []
        logging.getLogger().addHandler(self)
        sys.excepthook = lambda *error: self._entries.append("".join(traceback.format_exception(*error)))
        binding.QtCore.qInstallMessageHandler(lambda _kind, _context, text: self._entries.append(text))
        window = vtk.vtkOutputWindow.GetInstance()
        for event in ("ErrorEvent", "WarningEvent"):
            window.AddObserver(
                event, vtk.calldata_type(vtk.VTK_STRING)(lambda *call: self._entries.append(call[2]))
            )

    def emit(self, record):
        self._entries.append(record.getMessage())

    def logEntryCount(self):
        return len(self._entries)

    def logEntryDescription(self, row):
        return self._entries[row]

    def index(self, row, column):
        return row, column

    def data(self, _index):
        return "Error"


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_hierarchy_item(scene, _event, node):
    if not scene.IsClosing() and not node.IsA("vtkMRMLSubjectHierarchyNode"):
        hierarchy = scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)


class _Application:
    def __init__(self):
        self._qt = binding.QtWidgets.QApplication([])
        self._log = _Log()
        self._temporary = tempfile.TemporaryDirectory()
        self._logic = slicer.vtkSlicerApplicationLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetTemporaryPath(self._temporary.name)
        self._parts = [
            getattr(slicer, f"vtkSlicer{name}{'Module' * (name == 'Segmentations')}Logic")()
            for name in _LOGICS
        ]
        self._parts.append(slicer.vtkMRMLColorLogic())
        for logic in self._parts:
            logic.SetMRMLApplicationLogic(self._logic)
            logic.SetMRMLScene(slicer.mrmlScene)
        for name, logic in zip(_LOGICS, self._parts, strict=False):
            self._logic.SetModuleLogic(name, logic)
        self._parts[-1].AddDefaultColorNodes()
        # Slicer reads these from files that slicer-core lacks.
        for name in ("Viridis", "Magma", "Inferno", "Plasma"):
            colours = slicer.vtkMRMLColorTableNode()
            colours.SetTypeToRainbow()
            colours.SetSingletonTag(f"File{name}.txt")
            colours.SetSaveWithScene(False)
            slicer.mrmlScene.AddNode(colours)
        slicer.mrmlScene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())
        crosshair = slicer.vtkMRMLCrosshairNode()
        crosshair.SetSingletonTag("default")
        slicer.mrmlScene.AddNode(crosshair)
        data_io, cache = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
        cache.SetRemoteCacheDirectory(self._temporary.name)
        data_io.SetCacheManager(cache)
        slicer.mrmlScene.SetDataIOManager(data_io)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAboutToBeRemovedEvent, _remove_hierarchy_item)

    def connect(self, signature, _slot):
        """Modules register with Sample Data and the DICOM browser then, and the host has neither."""
        assert signature == "startupCompleted()"

    def processEvents(self):
        self._qt.processEvents()

    def applicationLogic(self):
        return self._logic

    def errorLogModel(self):
        return self._log

    def layoutManager(self):
        """As in Slicer with no main window."""

    def topLevelWidgets(self):
        return ()


def _provide(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


def _widget(name):
    module = getattr(slicer.modules, name.lower())
    if module.widget is None:
        parent = widgets.qMRMLWidget()
        parent.setLayout(binding.QtWidgets.QVBoxLayout())
        module.widget = getattr(sys.modules[name], f"{name}Widget")(pythonqt.wrap(parent))
        module.widget.setup()
        module.widget.enter()
        parent.show()
    return module.widget


def start(module_folders):
    sys.modules["qt"] = pythonqt.qt_module()
    sys.modules["slicer.ScriptedLoadableModule"] = sys.modules["slicer.parameterNodeWrapper"] = scripted
    _provide("slicer.i18n", tr=lambda text: text, translate=lambda _context, text: text)
    slicer.mrmlScene = slicer.vtkMRMLScene()
    slicer.dicomDatabase = None
    slicer.modules = types.SimpleNamespace()
    slicer.app = _Application()
    slicer.util.loadUI = lambda path: pythonqt.wrap(binding.load_ui(path, widgets.ALL))
    slicer.util.getModuleWidget = _widget
    slicer.util.getModuleLogic = lambda name: _widget(name).logic
    for folder in map(Path, module_folders):
        sys.path.insert(0, str(folder))
        source = importlib.import_module(folder.name)
        parent = types.SimpleNamespace(path=source.__file__, widget=None)
        setattr(slicer.modules, folder.name.lower(), parent)
        getattr(source, folder.name)(parent)
