-- The kinds of item, as in items/*.h: how to make one from a key, read its key, take one step with
-- it, and boil it down to an integer.
local p3l = require "p3l"

local floor = math.floor

local KEYS = 16777216

local function next_key(key)
    return (key * 1664525 + 1013904223) % KEYS
end

local integers, records, strings, tables, arrays = {}, {}, {}, {}, {}

function integers.make(key) return key end
function integers.key(x) return x % KEYS end
function integers.digest(x) return x end

function integers.step(x)
    local key, divisions = next_key(x % KEYS), floor(x / KEYS)
    local a, b = key, 46337
    while b ~= 0 do
        a, b, divisions = b, a % b, divisions + 1
    end
    return divisions % KEYS * KEYS + key
end

function records.make(key) return { key = key, level = (key % 1000 + 1) / 1002, total = 0.5 } end
function records.key(x) return x.key end
function records.digest(x) return x.key + floor(x.total * 1000) end

function records.step(x)
    local level, total = x.level, x.total
    for _ = 1, 24 do
        level = 3.9 * level * (1 - level)
        total = total + level
    end
    return { key = next_key(x.key), level = level, total = total }
end

local ALPHABET = "abcdefghijklmnopqrstuvwxyz"

strings.bytes = 24

function strings.make(key)
    return ("%08d%s"):format(key, ALPHABET:sub(key % 10 + 1, key % 10 + 16))
end

function strings.key(x) return tonumber(x:sub(1, 8)) end
function strings.digest(x) return tonumber(x:sub(1, 8)) + x:byte(-1) end

function strings.step(x)
    return ("%08d%s"):format(next_key(tonumber(x:sub(1, 8))), x:sub(9):reverse())
end

function tables.make(key)
    local scores = {}
    for i = 1, 3 + key % 5 do
        scores[i] = key * i % 101
    end
    local player = { name = "player " .. key % 1000, active = true }
    return { key = key, player = player, scores = scores }
end

function tables.key(x) return x.key end
function tables.digest(x) return x.key + #x.player.name + x.scores[1] + x.scores[#x.scores] end

function tables.step(x)
    local key, scores = next_key(x.key), {}
    for i, score in ipairs(x.scores) do
        scores[i] = (score * 7 + key) % 101
    end
    table.sort(scores)
    local player = { name = x.player.name:upper(), active = not x.player.active }
    return { key = key, player = player, scores = scores }
end

local ROWS, COLUMNS = 256, 512
local CELLS = ROWS * COLUMNS

arrays.shape = { ROWS, COLUMNS }

-- What to index an array through, and the index of its first element.
local FIRST = jit and 0 or 1
local function cells_of(array)
    return FIRST == 0 and array:ptr() or array
end

function arrays.make(key)
    local x = p3l.array("f64", CELLS)
    local cells = cells_of(x)
    cells[FIRST] = key
    for i = 1, CELLS - 1 do
        cells[FIRST + i] = (key + i * i) % 256
    end
    return x
end

function arrays.key(x) return floor(x[1]) end

function arrays.digest(x)
    local digest = 0
    for i = 1, CELLS, 4099 do
        digest = digest + floor(x[i] * 16)
    end
    return digest
end

function arrays.step(x)
    local y = p3l.array("f64", CELLS)
    local from, to = cells_of(x), cells_of(y)
    to[FIRST] = next_key(floor(x[1]))
    for i = FIRST + 1, FIRST + CELLS - 1 do
        local cell = from[i]
        to[i] = 300 * cell / (cell + 40)
    end
    return y
end

-- The stencil, as a loop.
function arrays.blurred(x)
    local y = x:slice(1)
    local from, to = cells_of(x), cells_of(y)
    for row = 1, ROWS - 2 do
        for i = FIRST + row * COLUMNS + 1, FIRST + (row + 1) * COLUMNS - 2 do
            to[i] = (from[i - COLUMNS] + from[i + COLUMNS] + from[i - 1] + from[i + 1]) / 4
        end
    end
    return y
end

return {
    KEYS = KEYS,
    integers = integers,
    records = records,
    strings = strings,
    tables = tables,
    arrays = arrays,
}
