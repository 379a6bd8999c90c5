# Only the files that include weft's C++ headers need C++20.
project('consumer', 'cpp', default_options: ['cpp_std=c++17'])

executable('consumer', 'main.cpp', dependencies: dependency('weft'), override_options: ['cpp_std=c++20'])
