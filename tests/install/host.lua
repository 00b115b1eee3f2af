-- A program for any Lua host. It needs the module, its headers, its workers and its plugins.
local p3l = require "p3l"
assert(rawget(_G, "p3l") == nil and rawget(_G, "farm") == nil, "require set a global")

p3l.load("kernels.c")
print(table.concat(p3l.farm("square", 2):run(p3l.range(1, 4)), " "))

local driver = p3l.pid()
print(table.concat(p3l.farm(function(x)
    assert(p3l.pid() ~= driver, "the kernel ran in the host")
    return 2 * x
end, 2):run({ 1, 2, 3, 4 }), " "))

p3l.seq("color_pixel")
