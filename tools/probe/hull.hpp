#pragma once

#include <algorithm>
#include <limits>
#include <vector>

namespace tool::probe {

struct Point {
    double x = 0;
    double y = 0;
};

/// The lower convex hull of some points. A line that passes below its few corners passes below them all.
class Hull {
public:
    /// Points must be added in order of x.
    void add(Point point) {
        if (!corners_.empty() && corners_.back().x == point.x) {
            if (corners_.back().y <= point.y) return;
            corners_.pop_back();
        }
        while (corners_.size() >= 2 && slope(corners_.end()[-2], corners_.back()) >= slope(corners_.back(), point)) {
            corners_.pop_back();
        }
        corners_.push_back(point);
    }

    [[nodiscard]] const std::vector<Point>& corners() const noexcept { return corners_; }

    /// The slope is infinite beyond the first and the last corner.
    [[nodiscard]] double slope_at(double x) const noexcept {
        const auto next = std::find_if(corners_.begin(), corners_.end(), [x](Point corner) { return corner.x > x; });
        if (next == corners_.begin()) return -std::numeric_limits<double>::infinity();
        return next == corners_.end() ? std::numeric_limits<double>::infinity() : slope(next[-1], *next);
    }

private:
    static double slope(Point from, Point to) noexcept { return (to.y - from.y) / (to.x - from.x); }

    std::vector<Point> corners_;
};

}  // namespace tool::probe
