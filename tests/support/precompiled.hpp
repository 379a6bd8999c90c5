// What most test files parse, compiled once for each program.

#include "support/catch.hpp"

#include <weft/runtime.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <thread>
