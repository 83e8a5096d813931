package pipelines

import (
	"path/filepath"
	"reflect"
	"slices"

	"streamctl/engine/config"
)

// addressKeys name a sink's server, which its Target leaves out.
var addressKeys = []string{"url", "urls", "brokers", "database"}

// digest gives the nodes of a sound graph their digests.
func (g *graph) digest(env config.Environment) {
	asGiven := func(path string) string { return path }
	// Files of one name in two folders are two sources.
	absolute := func(path string) string {
		if whole, err := filepath.Abs(env.Resolve(path)); err == nil {
			return whole
		}
		return path
	}
	for _, n := range g.nodes {
		keys := n.entry.Without(func(key string) bool { return key == "inputs" })
		switch n.role {
		case roleSource:
			n.Digest = config.Digest(keys, reflect.TypeOf(n.Source).Elem(), absolute)
		case roleOperator: // Its Meaning serves.
		case roleSink:
			address := keys.Without(func(key string) bool { return !slices.Contains(addressKeys, key) })
			n.Digest = config.Digest(address, reflect.TypeOf(n.Sink).Elem(), asGiven)
		}
	}
}
