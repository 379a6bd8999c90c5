import contextlib
from xml.etree import ElementTree

from support import PROBE_HEADER, Case, probe_row, result, sample
from weft_plot import draw_pairs, series
from weft_plot.picture import figure_of, render
from weft_plot.reader import Contents


def pair(first: int, second: int, **fields: object) -> str:
    return result(ranks=3, **{"from": first, "to": second, "from_host": "a", "to_host": "b", "slow": False, **fields})


class Drawing(Case):
    def texts(self, *files: Contents) -> list[str]:
        with contextlib.redirect_stderr(self.said):
            picture = ElementTree.fromstring(render(list(files), "svg"))
        self.assertEqual(self.said.getvalue(), "")
        return [element.text for element in picture.iter("{http://www.w3.org/2000/svg}text")]

    def test_the_legend_has_what_differs_and_the_title_the_rest(self) -> None:
        texts = self.texts(self.read(result(size=0) + result(size=4096) + result(size=2), "old/r"),
                           self.read(result() * 2, "new/r"))
        self.assertLessEqual({"latency, tcp, 2 ranks", "old/r", "new/r, run 1", "new/r, run 2", "0 B", "4 KiB"},
                             set(texts))

    def test_text_from_files_stays_text(self) -> None:
        texts = self.texts(self.read(result(provider="$\\frac$"), "_a"), self.read(result(provider="<b>\x01"), "b"))
        self.assertLessEqual({"_a, $\\frac$", "b, <b>\\x01"}, set(texts))

    def test_a_window_that_echo_shrinks_does_not_break_its_curve(self) -> None:
        results = self.read(sample("bench-0.1.json") + result(test="echo", provider="local", threads=1, clients=1,
                                                              window=16, size=64)).results
        self.assertEqual([len(curve.results) for curve in series.curves("", results)], [4, 2, 2, 1])

    def test_a_map_has_each_pair_on_both_sides_and_marks_the_slow(self) -> None:
        contents = self.read(pair(0, 1, p50_us=1, provider="local") + pair(1, 2, p50_us=4, slow=True))
        panel = figure_of([contents]).axes[0]
        self.assertEqual((panel.images[0].get_array() * 1e6).round().tolist(),
                         [[None, 1, None], [1, None, 4], [None, 4, None]])
        frames = panel.lines[0].get_xydata().reshape(2, -1, 2)[:, :4]
        self.assertEqual(frames.mean(axis=1).round().tolist(), [[1, 2], [2, 1]])
        self.assertIn("1 slow link ", panel.get_title())

    def test_of_too_many_maps_those_with_slow_links_are_kept_and_the_rest_named(self) -> None:
        results = self.read("".join(pair(0, 1, size=size, slow=size in (1, 2, 3)) for size in range(26))).results
        with contextlib.redirect_stderr(self.said):
            sizes = {each.results[0].size for each in draw_pairs.chosen(series.maps("in", results))}
        self.assertLessEqual({0, 1, 2, 3, 25}, sizes)
        self.assertEqual((len(sizes), self.said.getvalue().count("left out")), (12, 14))

    def test_outliers_and_negative_delays_are_inside_the_axes(self) -> None:
        rows = [probe_row(number) for number in range(5000)] + [probe_row(5000, 10 ** 9, -300, 10 ** 9)]
        round_trip, forward = figure_of([self.read(PROBE_HEADER + "".join(rows))]).axes[:2]
        self.assertGreater(round_trip.get_ylim()[1], 1)
        self.assertAlmostEqual(round_trip.lines[-1].get_ydata().max(), 1)
        self.assertLess(forward.get_ylim()[0], -300e-9)

    def test_the_least_that_a_file_can_hold_is_drawn(self) -> None:
        lines = result(test="barrier", size=0, bytes_per_s=0) + pair(0, 1) + PROBE_HEADER + probe_row(0, 0, "", "")
        texts = "\n".join(self.texts(self.read(lines)))
        self.assertRegex(texts, "(?s)Message rate.*no link is marked slow.*Round trip.*no one-way delays")
        self.assertNotRegex(texts, "Bandwidth|Forward")
