-- N-Queens. The kernel calls p3l_maptask on every partial board: the engine finds the grain.
local size = assert(tonumber(arg[1] or 12), "usage: p3l run queens.lua [N]")

local ways = seq("queens")(size)
print(("%d queens: %d solutions"):format(size, ways))
