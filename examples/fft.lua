-- The fast Fourier transform by divide and conquer, down to single points. It finds two tones.
local points = assert(tonumber(arg[1] or 32), "usage: p3l run fft.lua [POINTS, a power of two]")

local fft = fddc {
    atomic = "fft_atomic",
    solve = "fft_solve",
    split = "fft_split",
    join = "fft_join",
    degree = 2,
}

local signal = p3l.array("f64", 2 * points) -- real and imaginary parts take turns
for i = 0, points - 1 do
    local angle = 2 * math.pi * i / points
    signal[2 * i + 1] = math.sin(3 * angle) + 0.5 * math.cos(7 * angle)
end

local spectrum = fft(signal)
print(("%d points, %d tasks"):format(points, spectrum.tasks))
for k = 1, points / 2 - 1 do
    local real, imaginary = spectrum.values[2 * k + 1], spectrum.values[2 * k + 2]
    local amplitude = 2 * math.sqrt(real ^ 2 + imaginary ^ 2) / points
    if amplitude > 1e-6 then
        print(("frequency %d: amplitude %.6f"):format(k, amplitude))
    end
end
