"""Pictures of layouts, drawn from the same objects that kernels run."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, ClassVar

from cktile_common.errors import Error

if TYPE_CHECKING:
    from cktile_common.pictures.picture import Picture


class Pictured:
    """Lets a class draw itself: `class Mask(Pictured, draws="mask")`.

    `draws` names a module of this package, which is loaded at the first picture.
    """

    __slots__ = ()
    _draws: ClassVar[str]

    def __init_subclass__(cls, draws: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if draws:
            cls._draws = draws

    def show(self, **options: Any) -> Picture:
        """A picture: SVG in a notebook, a coloured grid in a terminal, a file with `.save()`."""
        picture: Picture = importlib.import_module(f"{__name__}.{self._draws}").draw(
            self, **options
        )
        return picture

    def _repr_svg_(self) -> str | None:
        try:
            return self.show().to_svg()
        except Error:  # Too large, or known only at run time: the notebook shows the repr.
            return None

    def _as_text(self) -> str:
        """The picture for `print`, or the repr if there is none."""
        try:
            return repr(self.show())
        except Error:
            return repr(self)
