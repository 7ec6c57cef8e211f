"""Stand-ins for the CTK and Slicer widgets that the forms use, with only members that the real ones have."""

import logging

import slicer
from host.binding import Property, QtWidgets, Signal

EDITOR_SWITCHES = """segmentationNodeSelectorVisible sourceVolumeNodeSelectorVisible
    specifyGeometryButtonVisible show3DButtonVisible autoShowSourceVolumeNode unorderedEffectsVisible
    switchToSegmentationsButtonVisible""".split()  # noqa: SIM905


def stored(kind, default):
    """A Qt property that only keeps its value."""
    key = object()
    return Property(
        kind, lambda self: vars(self).get(key, default), lambda self, v: vars(self).update({key: v})
    )


class StandIn(QtWidgets.QWidget):
    def __getattr__(self, name):
        """The setter of each property."""
        key = name[3:4].lower() + name[4:]
        if name.startswith("set") and self.metaObject().indexOfProperty(key) >= 0:
            return lambda value: self.setProperty(key, value)
        raise AttributeError(f"{type(self).__name__} has no member {name}")


class qMRMLWidget(StandIn):
    def setMRMLScene(self, scene):
        pass


class ctkCollapsibleButton(StandIn):
    text = stored(str, "")
    collapsed = stored(bool, False)


class ctkSliderWidget(StandIn):
    valueChanged = Signal(float)
    decimals = stored(int, 2)
    suffix = stored(str, "")
    minimum = stored(float, 0.0)
    maximum = stored(float, 99.0)
    pageStep = stored(float, 10.0)
    _value = 0.0

    def _set(self, value):
        value = round(min(max(value, self.minimum), self.maximum), self.decimals)
        if value != self._value:
            self._value = value
            self.valueChanged.emit(value)

    def _set_step(self, step):
        assert step <= self.maximum - self.minimum, (
            "CTK ignores a step that is set before a wide enough range"
        )

    value = Property(float, lambda self: self._value, _set)
    singleStep = Property(float, lambda _: 1.0, _set_step)


class qMRMLNodeComboBox(StandIn):
    SIGNATURES = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = Signal(object)
    nodeTypes = stored("QStringList", [])
    noneEnabled = stored(bool, False)
    addEnabled = stored(bool, True)
    removeEnabled = stored(bool, True)
    renameEnabled = stored(bool, False)
    showChildNodeTypes = stored(bool, True)
    selectNodeUponCreation = stored(bool, True)
    noneDisplay = stored(str, "None")
    _node = _scene = None

    def mrmlScene(self):
        return self._scene

    def setMRMLScene(self, scene):
        self._scene = scene
        scene.AddObserver(scene.NodeRemovedEvent, lambda *_: self.setCurrentNode(self._node))

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        listed = node and self._scene and self._scene.IsNodePresent(node) and not node.GetHideFromEditors()
        node = node if listed and node.GetClassName() in self.nodeTypes else None
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)


class qMRMLSegmentSelectorWidget(qMRMLWidget):
    currentSegmentChanged = Signal(str)
    horizontalLayout = stored(bool, False)
    _node, _segment = None, ""

    def currentNode(self):
        return self._node if self._node and slicer.mrmlScene.IsNodePresent(self._node) else None

    def setCurrentNode(self, node):
        self._node = node

    def currentSegmentID(self):
        return self._segment if self.currentNode() else ""

    def setCurrentSegmentID(self, segment):
        self._segment = segment
        self.currentSegmentChanged.emit(segment)


class qMRMLSegmentEditorWidget(qMRMLWidget):
    """Draws nothing. Like the real one, it complains of some settings until it has its parameter node."""

    _settings = None
    vars().update({name: stored(bool, True) for name in EDITOR_SWITCHES})

    def _ignore(self, *_):
        pass

    def _need_settings(self, *_):
        if self._settings is None:
            logging.error("Invalid segment editor parameter set node")

    def setMRMLSegmentEditorNode(self, node):
        self._settings = node

    maskingSectionVisible = Property(bool, lambda _: True, _need_settings)
    setSegmentationNode = setSourceVolumeNode = setCurrentSegmentID = _need_settings
    setEffectNameOrder = setActiveEffectByName = removeViewObservations = _ignore


class qMRMLTableView(QtWidgets.QTableView):
    _node = None

    def mrmlTableNode(self):
        return self._node

    def setMRMLTableNode(self, node):
        self._node = node


ALL = (
    qMRMLWidget,
    ctkCollapsibleButton,
    ctkSliderWidget,
    qMRMLNodeComboBox,
    qMRMLSegmentSelectorWidget,
    qMRMLSegmentEditorWidget,
    qMRMLTableView,
)
