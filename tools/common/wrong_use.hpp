#pragma once

#include <stdexcept>

namespace tool {

/// An error in the command line. The tool prints it and exits with status 2.
class WrongUse : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace tool
