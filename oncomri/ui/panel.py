"""The base of each module's Widget: its form, its job bar, and controls bound to its parameter node."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from oncomri.scene import settings
from oncomri.scene.nodes import Node
from oncomri.ui import bindings, forms
from oncomri.ui.job import JobBar

# Before any node selector hears of it.
_FIRST = 100.0


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """The parameter node is the only state. Any change schedules one `refresh`, so work never queues up."""

    logic: Any

    def __init__(self, parent: forms.Widget = None) -> None:
        VTKObservationMixin.__init__(self)
        self._bindings: list[tuple[bindings.Binding, str]] = []
        self._watched: dict[str, tuple[list[Node], list[tuple[Node, int]]]] = {}
        self._pending: dict[Callable[[], object], None] = {}
        self._refreshing = self._node_removed = False
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.ui = forms.load(self.resourcePath(f"UI/{self.moduleName}.ui"), self.parent)
        self._timer = qt.QTimer(self.parent)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._catch_up)
        self.job = JobBar(self.ui.jobSlot, self.schedule)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._on_node_leaving, priority=_FIRST)
        for event in (scene.EndCloseEvent, scene.EndImportEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self._on_scene_changed)
        self.schedule()

    def cleanup(self) -> None:
        self.job.close()
        self._timer.stop()
        self.removeObservers()
        for role in list(self._watched):
            self.watch(role, None)

    def refresh(self, parameters: Any) -> None:
        """Bring the controls that are not bound up to date. Handlers do not fire meanwhile."""

    def schedule(self, action: Callable[[], object] | None = None) -> None:
        """Refresh once pending events are handled. `action` runs first, once however often asked for."""
        if action:
            self._pending[action] = None
        if not self._timer.active:
            self._timer.start(0)

    def on(self, control: forms.Widget, signal: str, handler: Callable[[], object]) -> None:
        """Call `handler` when the user, and not a refresh, makes `control` emit `signal`."""

        def handle(*_: object) -> None:
            # A selector whose node is deleted moves to a neighbour, which nobody chose.
            if self._node_removed and signal.startswith("currentNodeChanged"):
                return
            # Selectors also signal as a scene is closed or loaded, which is no request.
            if not (self._refreshing or slicer.mrmlScene.IsBatchProcessing()):
                with self.job.showing_errors():
                    handler()
                self.schedule()

        control.connect(signal, handle)

    def bind(
        self,
        control: forms.Widget,
        parameter: str,
        then: Callable[[], object] | None = None,
        scale: float = 1,
    ) -> None:
        """Keep a control and a parameter equal, and schedule `then` when the user changes it."""
        default = settings.completed(self.logic.parameterClass, [parameter], {})[parameter]
        bound = bindings.binding(control, default, scale)
        self._bindings.append((bound, parameter))

        def store() -> None:
            parameters, value = self.logic.getParameterNode(), bound.read()
            if value != settings.read(parameters, [parameter])[parameter]:
                setattr(parameters, parameter, value)
                self.schedule(then)

        self.on(control, bound.signal, store)

    def watch(
        self,
        role: str,
        watched: Node | list[Node] | None,
        events: tuple[int, ...] = (vtk.vtkCommand.ModifiedEvent,),
        then: Callable[[], object] | None = None,
    ) -> None:
        """Schedule `then` on these events of a node or of several, in place of those that had this role."""
        wanted: list[Node] = watched if isinstance(watched, list) else [watched] * (watched is not None)
        old, tags = self._watched.get(role, ([], []))
        if wanted != old:
            for node, tag in tags:
                node.RemoveObserver(tag)
            tags = [
                (n, n.AddObserver(event, lambda *_: self.schedule(then))) for n in wanted for event in events
            ]
            self._watched[role] = (wanted, tags)

    def summarise(self, text: str) -> None:
        """Describe the result. After Cancel, an error or a change made elsewhere, it may lag behind."""
        if text and not self.job.busy and self.logic.isOutOfDate():
            warning = _("Out of date: this result is from other settings or segments. Press {button}.")
            text = f"{warning.format(button=self.ui.fitButton.text)}\n{text}"
        forms.say(self.ui.fitSummary, text)

    def openFile(self, title: str, pattern: str, read: Callable[[str], object]) -> None:
        if path := forms.ask_to_open(self.parent, title, pattern):
            read(path)

    def saveFile(self, title: str, name: str, write: Callable[[str], object]) -> None:
        if path := forms.ask_to_save(self.parent, title, name):
            write(path)
            self.job.wrote(path)

    def _on_scene_closing(self, *_: object) -> None:
        self.job.cancel()
        self.job.say("")
        self._pending.clear()

    def _on_node_leaving(self, *_: object) -> None:
        self._node_removed = True

    def _on_scene_changed(self, *_: object) -> None:
        self.schedule()

    def _catch_up(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            self._timer.start(50)
            return
        actions, self._pending = self._pending, {}
        for action in actions:
            with self.job.showing_errors():
                action()
        parameters = self.logic.getParameterNode()
        self.watch("parameters", parameters.parameterNode)
        self._refreshing = True
        try:
            self.refresh(parameters)
            for bound, parameter in self._bindings:
                bound.show(getattr(parameters, parameter))
        finally:
            self._refreshing = self._node_removed = False
        if not self._pending:
            # The changes made here have just been shown.
            self._timer.stop()
