package config

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Digest returns a short code that is the same for two entries if their keys have the same values, in
// whichever order and place. t is the type that e decodes into. Of a secret, only a URL's server and
// path count. resolve gives the file that a path stands for. Targets store digests, so they may never change.
func Digest(e Entry, t reflect.Type, resolve func(string) string) string {
	var lines []string
	eachScalar(e, t, func(scalar Entry, form Form) {
		text := scalar.Value.Text
		switch {
		case urlPrefix.MatchString(text):
			text = urlSecrets.ReplaceAllString(text, "$1")
		case form == FormSecret:
			return
		case form == FormPath:
			text = filepath.Clean(resolve(text))
		}
		lines = append(lines, strings.TrimPrefix(scalar.Path, e.Path)+"="+text)
	})
	slices.Sort(lines)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", lines))
	return fmt.Sprintf("%x", sum[:8])
}
