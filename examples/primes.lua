-- Speculation, measured: a process makes primes without end, and only the first few are needed.
local usage = "usage: p3l run primes.lua [FIRST [THRESHOLD]]"
local first = assert(tonumber(arg[1] or 327), usage)
local threshold = assert(tonumber(arg[2] or 49472453), usage)

local function is_prime(n)
    for divisor = 2, math.sqrt(n) do
        if n % divisor == 0 then
            return false
        end
    end
    return true
end

local primes_from = p3l.process(function(input, output)
    for n = math.max(math.ceil(input:recv()), 2), math.huge do
        if is_prime(n) then
            output:send(n)
        end
    end
end)

local primes = primes_from({ first }, { observe = "primes" })
local factors, product = {}, 1.0
while product < threshold do
    factors[#factors + 1] = primes:recv()
    product = product * factors[#factors]
end
primes:close()

local counts = p3l.observations().primes
print(("%s = %.0f"):format(table.concat(factors, " * "), product))
print(("%d primes were consumed, and %d more were produced"):format(
    counts.consumed, counts.produced - counts.consumed))
