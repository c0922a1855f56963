// Text formatting of numbers and JSON values.

// Ties round away from zero whatever their floating-point error, as in `format_decimal` of utils/text.py.
const ROUNDING_TOLERANCE = 1e-9;

function formatRounded(value, digits, options) {
  const adjusted = value + Math.sign(value) * ROUNDING_TOLERANCE;
  return adjusted.toLocaleString("en", { maximumFractionDigits: digits, ...options });
}

export function formatNumber(value, digits = 0) {
  return value == null ? "–" : formatRounded(value, digits);
}

export function formatSigned(value, digits = 0) {
  return formatRounded(value, digits, { signDisplay: "exceptZero" }).replace("-", "−");
}

export function formatValue(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}
