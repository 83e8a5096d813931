package elasticsearch

import (
	"fmt"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
)

// The engine keeps apart the keys that most targets fold, such as 1 and "1". Plain ids fold a few more.

// lookalikeOf returns a class of plain ids that keys of several kinds give, and the kind of this key. Most keys have no such class.
func lookalikeOf(key value.Value, id, keyType string) (class, kind string) {
	if sole, ok := soleField(key); ok {
		key = sole
	}
	switch {
	case id == "null":
		return "null", keyType
	case (id[0] == '[' || id[0] == '{') && (keyType == "string" || keyType == "raw"):
		return "JSON", "text"
	case id[0] == '[' || id[0] == '{':
		return "JSON", "object"
	case keyType == "double":
		return "fraction", "double"
	case keyType == "number" && key.Kind() != value.KindDouble && strings.Contains(id, "."):
		return "fraction", "decimal"
	case strings.HasPrefix(keyType, "binary"):
		return "Base64", keyType
	default:
		return "", ""
	}
}

// checkLookalike notes the kind of r's key, or refuses it if a key of another kind may have its plain id.
func (u *indexUsage) checkLookalike(r *engine.Record, id, keyType string) error {
	class, kind := lookalikeOf(r.Key, id, keyType)
	if class == "" {
		return nil
	}
	switch first := u.Lookalikes[class]; {
	case first != "" && first != kind:
		return fmt.Errorf("its key is of type %s, but the index has keys of type %s, which can have the same id; set id_format: typed, and fill the index anew", kind, first)
	case first != "" || r.Value.Missing():
	case u.Lookalikes == nil:
		u.Lookalikes = map[string]string{class: kind}
	default:
		u.Lookalikes[class] = kind
	}
	return nil
}
