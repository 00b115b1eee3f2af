-- An integer system solved exactly, modulo many primes at once, with three degrees of speculation.
-- A prime that divides the determinant is unlucky, so nobody knows how many will be needed.
local eden = require("p3l.eden")

local usage = "usage: p3l run linsolv.lua [SIZE [UNLUCKY]]"
local size = assert(tonumber(arg[1] or 150), usage)
local unlucky = assert(tonumber(arg[2] or math.ceil(size / 10)), usage)
assert(size >= 1 and unlucky >= 0 and unlucky <= size, usage)

-- Random rows. Multiplying one by a prime makes that prime unlucky.
local a, b = p3l.array("i64", size * size), p3l.array("i64", size)
local factors = seq("linsolv_prime"):run(p3l.range(2, 2 * unlucky, 2))
local random, bits = 1, 0
for i = 1, size do
    local square_sum = 0.0
    for j = 1, size + 1 do
        random = random * 48271 % 2147483647
        local value = (random % 2001 - 1000) * (j <= size and factors[i] or 1)
        local array, at = j <= size and a or b, j <= size and (i - 1) * size + j or i
        array[at], square_sum = value, square_sum + (value * 1.0) ^ 2
    end
    bits = bits + math.log(square_sum, 2) / 2 -- Hadamard's bound
end
local system = { a = a, b = b }
local needed = math.floor((bits + 1) / 30) + 1 -- lucky primes, of 30 bits each
local image, numbers = seq("linsolv_image", system), p3l.range(1, math.huge)

-- Each version gives a stream of images, and may want to hear of the unlucky ones.
local versions = {
    { "sequential", function()
        return (image:stream(numbers, { sequential = true, window = 1 }))
    end },
    { "speculative", function(label)
        return eden.map_farm(image, numbers, { observe = label })
    end },
    { "conservative", function(label)
        local tasks, writer = p3l.channel()
        local asked = 0
        local function ask()
            asked = asked + 1
            writer:send(asked)
        end
        for _ = 1, needed do
            ask()
        end
        return eden.map_rw(image, tasks, { observe = label }), ask
    end },
    { "semi-speculative", function(label)
        return eden.map_rw(image, numbers, { observe = label })
    end },
}

local function solve(images, on_unlucky)
    local lucky, used = {}, 0
    while #lucky < needed do
        local next_image = images:recv()
        used = used + 1
        if next_image.determinant ~= 0 then
            lucky[#lucky + 1] = next_image
        elseif on_unlucky then
            on_unlucky()
        end
        assert(used - #lucky < needed, "the matrix is singular")
    end
    images:close()
    return seq("linsolv_combine")(lucky, { sequential = true }), used
end

local first
print(("%-16s %9s %9s %9s"):format("version", "seconds", "used", "wasted"))
for _, version in ipairs(versions) do
    local name, start = version[1], p3l.clock()
    local solution, used = solve(version[2](name))
    local seconds, counts = p3l.clock() - start, p3l.observations()[name]
    first = first or solution
    assert(seq("linsolv_verify", system)(solution), "substitution does not give b")
    assert(solution.determinant == first.determinant and solution.numerators == first.numerators)
    local wasted = counts and counts.produced - used or 0
    print(("%-16s %9.3f %9d %9d"):format(name, seconds, used, wasted))
end
print(("all give one solution, checked by substitution; its denominator has %d digits"):format(
    #first.determinant:match("%d+")))
