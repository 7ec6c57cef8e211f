"""The base of each module's self-test."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest


class PhantomTest(ScriptedLoadableModuleTest):
    """A subclass has `test_phantom`. Import this file, not the class, which unittest would then run too."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self) -> None:
        self.setUp()
        self.test_phantom()
