package marklogic

import (
	"regexp"

	"streamctl/checkpoint/recipe"
)

// textOrSpacing captures a string of the Optic DSL, or else matches spacing or a comment.
var textOrSpacing = regexp.MustCompile("(?s)('(?:[^'\\\\]|\\\\.)*'|\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`)|\\s+|//[^\n]*|/\\*.*?\\*/")

// RowSettings implements engine.RowSettings.
func (*config) RowSettings(given map[string]string) map[string]string {
	recipe.Respell(given, "dsl", func(dsl string) string { return textOrSpacing.ReplaceAllString(dsl, "$1") })
	recipe.Respell(given, "plan", recipe.JSON)
	return recipe.Only(given, "dsl", "plan", "output_format", "include_column_types", "key_column")
}
