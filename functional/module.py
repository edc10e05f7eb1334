"""The Lightning loop of asking: one step puts a chunk of questions to the model and stores its output."""

from compose.loops.chunks import ModelModule
from functional.methods import Method
from functional.parts import Part


class Asker(ModelModule):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def test_step(self, batch: Part) -> None:
        batch.write(self.method.output, self.method.ask(self.backbone, batch.asked, self.progress))
