-- The NAS EP benchmark: Gaussian pairs, tallied in batches of 2^16 tries and then summed.
local batches_of = { S = 256, W = 512, A = 4096, B = 16384, C = 65536 }
local class = arg[1] or "S"
local batches = assert(batches_of[class], "usage: p3l run nas_ep.lua [S|W|A|B|C]")

local ep = mapvector("ep_batch") .. reducevector("ep_add")

local tally = ep(p3l.range(0, batches - 1))
print(("EP class %s: %d pairs, sums %.15e %.15e"):format(
    class, tally.pairs, tally.sum_x, tally.sum_y))
for i = 1, #tally.annuli do
    print(("%d %12d"):format(i - 1, tally.annuli[i]))
end
