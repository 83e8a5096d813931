package expression

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"streamctl/engine/value"
)

// Expr counts the length of text in characters, but places within it in bytes, so that
// s[len(s)-4:] would be wrong outside ASCII. Here places count characters too.

// slice takes a part of a text or a list.
func slice(subject, from, to any, last *runeIndex) (any, error) {
	switch x := load(subject).(type) {
	case []any:
		return between(x, from, to)
	case string:
		if x != last.text {
			if !utf8.ValidString(x) {
				part, err := between([]byte(x), from, to)
				return string(part), err
			}
			last.text, last.runes = x, []rune(x)
		}
		part, err := between(last.runes, from, to)
		return string(part), err
	default:
		return nil, fmt.Errorf("cannot take a part of %s%s", describe(x), advice(x))
	}
}

// between counts a negative bound from the end, and cuts off what lies outside.
func between[T any](items []T, from, to any) ([]T, error) {
	var bounds [2]int
	for i, bound := range [2]any{from, to} {
		n, err := integer(bound)
		if err != nil {
			return nil, err
		}
		if n < 0 {
			n += len(items)
		}
		bounds[i] = min(max(n, 0), len(items))
	}
	return items[min(bounds[0], bounds[1]):bounds[1]], nil
}

func placeOf(find func(text, part string) int) function {
	return func(args ...any) (any, error) {
		text, textErr := as[string](args[0])
		part, partErr := as[string](args[1])
		at := find(text, part)
		if at > 0 && utf8.ValidString(text) {
			at = utf8.RuneCountInString(text[:at])
		}
		return at, errors.Join(textErr, partErr)
	}
}

// inCase refuses bytes that are not UTF-8, which change would replace without a word.
func inCase(change func(string) string) function {
	return unary(func(x any) (any, error) {
		text, err := as[string](x)
		if err == nil && !utf8.ValidString(text) {
			err = errors.New("bytes that are not UTF-8 have no upper or lower case")
		}
		return change(text), err
	})
}

func join(args ...any) (any, error) {
	list, err := as[[]any](args[0])
	glue := ""
	if err == nil && len(args) > 1 {
		glue, err = as[string](args[1])
	}
	texts, size := make([]string, len(list)), 0
	for i := 0; i < len(list) && err == nil; i++ {
		texts[i], err = as[string](list[i])
		size += len(texts[i]) + len(glue)
	}
	if size > value.MaxSize {
		return nil, errTooLarge
	}
	return strings.Join(texts, glue), err
}

// replace takes a text, the old part, the new one, and perhaps how many to replace.
func replace(args ...any) (any, error) {
	text, textErr := as[string](args[0])
	old, oldErr := as[string](args[1])
	put, putErr := as[string](args[2])
	count, err := strings.Count(text, old), errors.Join(textErr, oldErr, putErr)
	if len(args) > 3 && err == nil {
		var most int
		if most, err = integer(args[3]); most >= 0 {
			count = min(count, most)
		}
	}
	if len(text)+count*(len(put)-len(old)) > value.MaxSize {
		return nil, errTooLarge
	}
	return strings.Replace(text, old, put, count), err
}
