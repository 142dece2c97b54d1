#version 330

uniform vec3 eye;
uniform mat3 to_screen;  // From a world offset to (x depth, y depth, depth), with x and y in [-1, 1].
uniform float near;

in vec3 position;
in vec3 colour;
in vec2 uv;

out vec3 tint;
out vec2 place;
out float distance_ahead;

void main() {
    // The eye is taken off first, which keeps a scene far from the origin precise.
    vec3 seen = to_screen * (position - eye);
    gl_Position = vec4(seen.xy, seen.z - 2.0 * near, seen.z);  // The far plane is at infinity.
    tint = colour;
    place = uv;
    distance_ahead = seen.z;
}
