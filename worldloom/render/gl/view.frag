#version 330

// Textures are filtered here, from the rasteriser's own mipmaps and by its rules. Each make of card
// filters in its own way, and a frame must be the same picture wherever it is drawn again.

// Lists of numbers, each folded into the rows of an image.
uniform isampler2D labels;  // For each triangle: its texture and its object.
uniform isampler2D levels;  // For each level of each texture: its start, width and height.
uniform isampler2D texels;

in vec3 tint;
in vec2 place;
in float distance_ahead;

// Zero stands for the white void in each: colours are negatives, and objects count from 1.
layout(location = 0) out vec4 negative_and_back;
layout(location = 1) out float depth;
layout(location = 2) out int object;

const int LEVELS = 16;

ivec4 item(isampler2D list, int index) {
    int width = textureSize(list, 0).x;
    return texelFetch(list, ivec2(index % width, index / width), 0);
}

vec3 texel(int index) {
    int bytes = item(texels, index).x;
    return vec3(ivec3(bytes, bytes >> 8, bytes >> 16) & 255);
}

// Each level has a border of one texel, which repeats its opposite side.
vec3 bilinear(ivec3 level, vec2 uv) {
    vec2 at = uv * vec2(level.yz) + 0.5;
    vec2 weight = fract(at);
    int upper = level.x + int(at.y) * (level.y + 2) + int(at.x);
    int lower = upper + level.y + 2;
    return mix(
        mix(texel(upper), texel(upper + 1), weight.x),
        mix(texel(lower), texel(lower + 1), weight.x),
        weight.y
    );
}

vec3 trilinear(int first, vec2 across, vec2 down) {
    vec2 size = vec2(item(levels, first).yz);
    across *= size;
    down *= size;
    float footprint = max(dot(across, across), dot(down, down));
    // The bits of a float are a piecewise linear log2. This is the level, in 256ths.
    int detail = (floatBitsToInt(footprint > 1.0 ? footprint : 1.0) - (127 << 23)) >> 16;
    detail = min(detail, (LEVELS - 2) << 8);
    vec2 uv = fract(place);
    uv = mix(vec2(0.0), uv, greaterThan(uv, vec2(0.0)));  // This turns NaN into 0.
    vec3 finer = bilinear(item(levels, first + (detail >> 8)).xyz, uv);
    vec3 coarser = bilinear(item(levels, first + (detail >> 8) + 1).xyz, uv);
    return mix(finer, coarser, float(detail & 255) / 256.0);
}

void main() {
    // What is divided by depth is linear on the screen, so its differences are exact slopes.
    vec3 linear = vec3(place, 1.0) / distance_ahead;
    vec3 right = dFdx(linear) * distance_ahead;
    vec3 below = dFdy(linear) * distance_ahead;

    ivec2 label = item(labels, gl_PrimitiveID).xy;
    vec3 colour = tint;
    if (label.x >= 0) {
        vec2 across = right.xy - place * right.z;
        vec2 down = below.xy - place * below.z;
        colour *= trilinear(label.x * LEVELS, across, down) / 255.0;
    }
    // Rows count upwards in OpenGL, so the picture is mirrored, and its front is our back.
    negative_and_back = vec4(1.0 - colour, gl_FrontFacing ? 1.0 : 0.0);
    depth = distance_ahead;
    object = label.y;
}
