package expression

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"
)

var synonyms = map[string]string{"and": "&&", "or": "||"}

// Spelling is the same for sources that differ only in spacing, comments, quotes, or a word for && or ||.
// Checkpoints hold digests of it, so it may never change.
func Spelling(source string) string {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return source
	}
	var words []string
	for _, token := range tokens {
		switch token.Kind {
		case lexer.EOF:
		case lexer.String:
			words = append(words, fmt.Sprintf("%q", token.Value))
		case lexer.Bytes:
			words = append(words, fmt.Sprintf("b%q", token.Value))
		default:
			words = append(words, cmp.Or(synonyms[token.Value], token.Value))
		}
	}
	return strings.Join(words, " ")
}
