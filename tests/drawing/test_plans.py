from dataclasses import replace
from fractions import Fraction

import cpp
import viz


def test_the_curve_is_drawn_against_the_horizon_with_its_bounds_where_they_differ():
    best = cpp.plan("example:sandcastle", horizon=3)
    [line] = viz.draw(best).axes[0].lines
    assert line.get_xydata().tolist() == [[n, float(p)] for n, p in enumerate(best.curve)]
    unsure = replace(best, status="gave-up", optimal=False, curve_bounds=(*best.curve[:3], Fraction(9, 10)))
    axes = viz.draw(unsure).axes[0]
    assert axes.lines[1].get_ydata()[-1] == 0.9 and axes.get_title().startswith("gave up")


def test_a_plan_is_drawn_against_its_threshold():
    found = cpp.plan("example:bomb", threshold=0.8, shortest=True)
    axes = viz.draw(found).axes[0]
    assert axes.patches[0].get_width() == float(found.probability)
    assert list(axes.lines[0].get_xdata()) == [0.8, 0.8] and axes.get_title().endswith("shortest")
    assert "no plan of up to 1 step" in viz.to_svg(cpp.plan("example:bomb", threshold=0.8, horizon=1))
