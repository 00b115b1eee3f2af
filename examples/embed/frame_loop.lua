-- A host that must never wait: at 120 frames a second, it takes the results that are ready and
-- goes on. Meanwhile the workers count primes.
--
--     lua5.4 frame_loop.lua
local p3l = require "p3l"

local LIMIT, SEGMENT = 10000000, 20000
local FRAME_SECONDS = 1 / 120

---@param first integer
---@return integer count of the primes in [first, first + SEGMENT)
local function count_primes(first)
    local last = first + SEGMENT - 1
    local composite = {}
    for factor = 2, math.floor(math.sqrt(last)) do
        for multiple = math.max(factor, math.ceil(first / factor)) * factor, last, factor do
            composite[multiple - first + 1] = true
        end
    end
    local count = 0
    for n = math.max(first, 2), last do
        if not composite[n - first + 1] then
            count = count + 1
        end
    end
    return count
end

local reader = p3l.farm(count_primes):stream(p3l.range(0, LIMIT - 1, SEGMENT))

local primes, frames, longest = 0, 0, 0
repeat
    local frame_start = p3l.clock()
    local count, state = reader:recv(0)
    while count do
        primes = primes + count
        count, state = reader:recv(0)
    end
    local polling = p3l.clock() - frame_start
    longest = math.max(longest, polling)

    frames = frames + 1 -- a real host draws here
    p3l.sleep(math.max(0, FRAME_SECONDS - polling))
until state == "closed"

print(("%d primes below %d"):format(primes, LIMIT))
print(("%d frames, held up for at most %.3f ms"):format(frames, longest * 1000))
