-- The Lua kernels of the matrix, as in kernels.h, and each skeleton beside its plain loop.
local p3l = require "p3l"
local items = require "matrix.items"

local seq, farm = p3l.seq, p3l.farm
local KEYS, floor = items.KEYS, math.floor

local programs = {}

function programs.kernels(kind)
    local make, key_of, step, digest = kind.make, kind.key, kind.step, kind.digest
    local k = { step = step, blurred = kind.blurred }

    function k.make(position) return make(position % KEYS) end
    function k.keep(x) return digest(step(x)) % 3 ~= 0 end
    function k.again(x) return key_of(x) % 7 < 5 end
    function k.blur(near) return (near(-1, 0) + near(1, 0) + near(0, -1) + near(0, 1)) / 4 end

    function k.spread(x)
        local list = {}
        for i = 1, key_of(x) % 4 do
            x = step(x)
            list[i] = x
        end
        return list
    end

    function k.running(total, x)
        total = (total + digest(step(x))) % KEYS
        return total, make(total)
    end

    local function combine(a, b) return make((key_of(a) + key_of(b)) % KEYS) end
    local function is_leaf(x) return key_of(x) % 16 < 2 end
    local function join(results) return combine(results[1], results[2]) end

    local function split(x)
        local key = key_of(x)
        local size = key % 16
        local half = floor(size / 2)
        return { make(key - half), make(key - size + half) }
    end

    local function task(x)
        return is_leaf(x) and step(x) or join(p3l.maptask(task, split(x)))
    end

    local function recurse(x)
        if is_leaf(x) then
            return step(x)
        end
        local parts = split(x)
        return combine(recurse(parts[1]), recurse(parts[2]))
    end

    k.combine, k.is_leaf, k.split, k.join = combine, is_leaf, split, join
    k.task, k.recurse = task, recurse
    return k
end

-- From the kernels, which are Lua functions or the names of C ones.
programs.skeletons = {
    seq = function(k) return seq(k.step) end,
    pipe = function(k) return p3l.pipe(k.step, k.step) end,
    farm = function(k) return farm(k.step) end,
    fuse = function(k) return farm(p3l.fuse(p3l.pipe(k.step, k.step))) end,
    filter = function(k) return farm(p3l.filter(k.keep)) end,
    flatmap = function(k) return farm(p3l.flatmap(k.spread)) end,
    scan = function(k) return p3l.scan(k.running, 0) end,
    reduce = function(k) return farm(k.step) .. p3l.reduce(k.combine) end,
    mapvector = function(k) return p3l.mapvector(k.step) end,
    reducevector = function(k) return p3l.reducevector(k.combine) end,
    loop = function(k) return p3l.loop(k.again, farm(k.step)) end,
    maptask = function(k) return farm(k.task) end,
    stencil = function(k) return p3l.stencil(k.blur, { shape = items.arrays.shape }) end,
    fddc = function(k)
        return p3l.fddc { atomic = k.is_leaf, solve = k.step, split = k.split, join = k.join }
    end,
}

-- Each takes the kernels, an iterator, and a function to call with the results.
local loops = {}
programs.loops = loops

local function mapping(name)
    return function(k, input, emit)
        local kernel = k[name]
        for x in input do
            emit(kernel(x))
        end
    end
end

loops.seq, loops.farm, loops.stencil = mapping "step", mapping "step", mapping "blurred"
loops.fddc, loops.maptask = mapping "recurse", mapping "recurse"

function loops.pipe(k, input, emit)
    for x in input do
        emit(k.step(k.step(x)))
    end
end
loops.fuse = loops.pipe

function loops.filter(k, input, emit)
    for x in input do
        if k.keep(x) then
            emit(x)
        end
    end
end

function loops.flatmap(k, input, emit)
    for x in input do
        for _, y in ipairs(k.spread(x)) do
            emit(y)
        end
    end
end

function loops.scan(k, input, emit)
    local total, y = 0
    for x in input do
        total, y = k.running(total, x)
        emit(y)
    end
end

function loops.reduce(k, input, emit)
    local result = k.step(input())
    for x in input do
        result = k.combine(result, k.step(x))
    end
    emit(result)
end

function loops.mapvector(k, input, emit)
    for vector in input do
        local results = {}
        for i = 1, #vector do
            results[i] = k.step(vector[i])
        end
        emit(results)
    end
end

function loops.reducevector(k, input, emit)
    for vector in input do
        local result = vector[1]
        for i = 2, #vector do
            result = k.combine(result, vector[i])
        end
        emit(result)
    end
end

function loops.loop(k, input, emit)
    for x in input do
        local y = k.step(x)
        while k.again(y) do
            y = k.step(y)
        end
        emit(y)
    end
end

return programs
