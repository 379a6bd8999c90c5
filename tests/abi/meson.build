# For `tools/dev abi`.
wire_format = shared_library('wire-format', 'wire_format.cpp', include_directories: [public_includes, internal_includes], build_by_default: false)
alias_target('abi-libraries', weft_lib, wire_format)
