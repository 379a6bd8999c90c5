conformance_sources += files('../conformance/connections.cpp', '../conformance/leaving.cpp', '../conformance/threads.cpp')
