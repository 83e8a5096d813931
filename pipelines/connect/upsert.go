package connect

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// upsert is what an ON CONFLICT clause says. Its text never reaches the database.
type upsert struct {
	key []string
	// updated are the columns that change. With DO NOTHING they are those of the key, which cannot.
	updated []string
}

var (
	sqlToken = regexp.MustCompile(`"(?:[^"]|"")+"|[\pL_][\pL\pN_$]*|\S`)
	sqlName  = regexp.MustCompile(`^(?:"[^\x00]|[\pL_])`)

	errNotCopied = errors.New("a column can only be set to its own new value, EXCLUDED.<column>")
)

// sqlTokens are the words and signs that are left of a clause.
type sqlTokens []string

// skip passes over words if they come next.
func (t *sqlTokens) skip(words ...string) bool {
	if len(*t) < len(words) || !slices.EqualFunc((*t)[:len(words)], words, strings.EqualFold) {
		return false
	}
	*t = (*t)[len(words):]
	return true
}

// name reads a column's name, which SQL folds to lower case unless it is quoted.
func (t *sqlTokens) name() (name string, ok bool) {
	if len(*t) == 0 || !sqlName.MatchString((*t)[0]) {
		return "", false
	}
	name, *t = (*t)[0], (*t)[1:]
	if name[0] == '"' {
		return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`), true
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name), true
}

// names reads one name, or several in brackets. Each comes after the words of prefix.
func (t *sqlTokens) names(prefix ...string) (names []string, ok bool) {
	bracketed := t.skip("(")
	for more := true; more; more = bracketed && t.skip(",") {
		if !t.skip(prefix...) {
			return nil, false
		}
		name, ok := t.name()
		if !ok {
			return nil, false
		}
		names = append(names, name)
	}
	return names, !bracketed || t.skip(")")
}

func parseUpsert(clause string) (u upsert, err error) {
	t := sqlTokens(sqlToken.FindAllString(clause, -1))
	if !t.skip("ON", "CONFLICT") {
		return u, errors.New("expected ON CONFLICT")
	}
	var ok bool
	if len(t) > 0 && t[0] == "(" {
		u.key, ok = t.names()
	}
	switch {
	case !ok:
		return upsert{}, errors.New("ON CONFLICT must list the key's columns in brackets")
	case t.skip("DO", "NOTHING"):
		u.updated = u.key
	case t.skip("DO", "UPDATE", "SET"):
		if u.updated, err = t.assignments(); err != nil {
			return upsert{}, err
		}
	default:
		return upsert{}, errors.New("expected DO UPDATE SET or DO NOTHING after the key")
	}
	t.skip(";")
	if len(t) > 0 {
		return upsert{}, fmt.Errorf("cannot honour what follows the last column, from %q on", t[0])
	}
	return u, nil
}

func (t *sqlTokens) assignments() (updated []string, _ error) {
	for more := true; more; more = t.skip(",") {
		columns, ok := t.names()
		if !ok || !t.skip("=") {
			return nil, errors.New("expected a column and =")
		}
		t.skip("ROW")
		if values, ok := t.names("EXCLUDED", "."); !ok || !slices.Equal(values, columns) {
			return nil, errNotCopied
		}
		updated = append(updated, columns...)
	}
	return updated, nil
}
