-- For LuaJIT: a farm of one numeric kernel over packed arrays, in "lua" or in "c".
--
--     numeric.lua LANGUAGE COUNT
local p3l = require "p3l"
local harness = require "harness"

p3l.load(harness.folder .. "/kernels.so")

-- As in kernels.c.
local function soften(samples)
    local result = p3l.array("f64", #samples)
    local from, to = samples:ptr(), result:ptr()
    for i = 0, #samples - 1 do
        local x = from[i] / 1000
        to[i] = x * (27 + x * x) / (27 + 9 * x * x) + math.sqrt(x)
    end
    return result
end

local samples, inputs = p3l.share(p3l.seq("big_item")(1)), {}
for i = 1, tonumber(arg[2]) do
    inputs[i] = samples
end
local program = p3l.startstop(inputs, "check_big", p3l.farm(arg[1] == "c" and "soften" or soften))
print(("%.9f %d"):format(harness.timed(function() return p3l.pardo(program) end)()))
