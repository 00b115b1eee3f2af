-- Numbers and tables as the tools print them.
local text = {}

-- Three significant digits, with no exponent.
local function rounded(number)
    return (number < 9.995 and "%.2f" or number < 99.95 and "%.1f" or "%.0f"):format(number)
end

local function scaled(number, step, units)
    local unit = 1
    while number >= 999.5 and units[unit + 1] do
        number, unit = number / step, unit + 1
    end
    return (unit == 1 and "%.0f" or rounded(number)):format(number) .. units[unit]
end

---@param seconds number
---@return string
function text.duration(seconds)
    if seconds <= 0 then
        return "0"
    elseif seconds < 1e-7 then
        return rounded(seconds * 1e9) .. " ns"
    end
    return scaled(seconds * 1e9, 1000, { " ns", " us", " ms", " s" })
end

---Exact below a hundred thousand.
---@param count number
---@return string
function text.count(count)
    return count < 1e5 and ("%.0f"):format(count) or scaled(count, 1000, { "", "k", "M", "G", "T" })
end

---@param bytes number
---@return string
function text.bytes(bytes)
    return scaled(bytes, 1024, { " B", " KiB", " MiB", " GiB", " TiB" })
end

---@param fraction number
---@return string
function text.percent(fraction)
    return ("%.0f%%"):format(100 * math.min(fraction, 1))
end

---@param count number
---@param noun string
---@return string # such as "1 worker" or "2 workers"
function text.plural(count, noun)
    return ("%s %s%s"):format(text.count(count), noun, count == 1 and "" or "s")
end

local CHARACTER = "[^\128-\191][\128-\191]*"

---@param words string
---@return integer # in characters of UTF-8
function text.width(words)
    return select(2, words:gsub(CHARACTER, ""))
end

-- The characters of several bytes in UTF-8, with no overlong forms or surrogates.
local WELL_FORMED = {
    "^[\194-\223][\128-\191]",
    "^\224[\160-\191][\128-\191]",
    "^[\225-\236\238\239][\128-\191][\128-\191]",
    "^\237[\128-\159][\128-\191]",
    "^\240[\144-\191][\128-\191][\128-\191]",
    "^[\241-\243][\128-\191][\128-\191][\128-\191]",
    "^\244[\128-\143][\128-\191][\128-\191]",
}

local function mend(bytes)
    local character = ""
    for _, form in ipairs(WELL_FORMED) do
        character = bytes:match(form) or character
    end
    return character == bytes and bytes or character .. "\239\191\189"
end

---With U+FFFD for what is not UTF-8, such as a file name in Latin-1.
---@param words string
---@return string
function text.as_utf8(words)
    return (words:gsub("[\128-\255][\128-\191]*", mend))
end

---@param words string
---@return string # in UTF-8, with no control characters
function text.one_line(words)
    return (text.as_utf8(words):gsub("%c", " "))
end

---One line of at most `width` characters.
---@param words string
---@param width integer
---@return string
function text.clip(words, width)
    words = text.one_line(words)
    return text.width(words) <= width and words or words:match(CHARACTER:rep(width - 3)) .. "..."
end

---Lines up rows of cells.
---@param rows string[][]
---@param left? table<integer, boolean> the columns that are not aligned to the right
---@return string
function text.columns(rows, left)
    local widths, lines = {}, {}
    for _, row in ipairs(rows) do
        for i, cell in ipairs(row) do
            widths[i] = math.max(widths[i] or 0, text.width(cell))
        end
    end
    for _, row in ipairs(rows) do
        local cells = {}
        for i, cell in ipairs(row) do
            local padding = (" "):rep(widths[i] - text.width(cell))
            cells[i] = left and left[i] and cell .. padding or padding .. cell
        end
        lines[#lines + 1] = table.concat(cells, "  "):gsub(" +$", "")
    end
    return table.concat(lines, "\n")
end

return text
