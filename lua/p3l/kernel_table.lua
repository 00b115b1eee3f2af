-- What `p3l kernels` prints.
local p3l = require("p3l")
local text = require("p3l.text")

---@param path? string a plugin; by default all that are loaded or bundled
---@return string
return function(path)
    local kernels = p3l.kernels(path)
    for _, kernel in ipairs(kernels) do
        kernel.plugin = kernel.plugin:match("[^/]*$")
    end
    table.sort(kernels, function(a, b)
        return a.plugin < b.plugin or a.plugin == b.plugin and a.name < b.name
    end)
    local rows = { { "kernel", "plugin", "form", "types and parameters" } }
    for i, kernel in ipairs(kernels) do
        local params = kernel.params and "  {" .. kernel.params .. "}" or ""
        rows[i + 1] = { kernel.name, kernel.plugin, kernel.form, kernel.signature .. params }
    end
    return text.columns(rows, { true, true, true, true })
end
