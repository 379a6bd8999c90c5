#include "base/pool.hpp"

#include "support/catch.hpp"

#include <cstdint>
#include <set>

TEST_CASE("a pool's ids are never 0 and never repeat, even once a slot's generation has run out") {
    struct Object {
        std::uint64_t id = 0;
    };
    weft::detail::Pool<Object, std::uint8_t> pool;
    std::set<std::uint64_t> seen{0};
    for (int use = 0; use < 1000; ++use) {
        Object& object = pool.create();
        const std::uint64_t id = object.id;
        REQUIRE(seen.insert(id).second);
        REQUIRE(pool.find(id) == &object);
        REQUIRE(pool.size() == 1);
        pool.destroy(object);
        REQUIRE(pool.find(id) == nullptr);
    }
    CHECK(pool.empty());
}
