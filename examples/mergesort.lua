-- Merge sort by divide and conquer, all the way down to pairs.
local usage = "usage: p3l run mergesort.lua [COUNT]"
local count = assert(tonumber(arg[1] or 1000000), usage)
assert(count >= 1, usage)

local sort = fddc {
    atomic = "mergesort_atomic",
    solve = "mergesort_solve",
    split = "mergesort_split",
    join = "mergesort_join",
    degree = 2,
}

local numbers, x = p3l.array("i64", count), 1
for i = 1, count do
    x = x * 48271 % 2147483647
    numbers[i] = x
end

local sorted = sort(numbers)
print(("sorted %d numbers: least %d, median %d, greatest %d"):format(
    #sorted, sorted[1], sorted[math.ceil(count / 2)], sorted[count]))
