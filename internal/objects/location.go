package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"streamctl/internal/vfs"
)

// urlOptions lists what each kind of bucket takes after the "?". None of it is secret.
var urlOptions = map[string][]string{
	"s3": {
		"region", "endpoint", "use_path_style", "profile", "role", "ssetype", "kmskeyid", "dualstack", "fips", "accelerate",
		"request_checksum_calculation", "response_checksum_validation",
	},
	"gs":     {},
	"azblob": {"storage_account", "domain", "protocol", "localemu"},
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Location is a local folder, or a folder in a bucket.
type Location struct {
	// Scheme is s3, gs or azblob, or empty for a local folder.
	Scheme string
	Bucket string
	// Folder is a path on the disk, or in the bucket without a slash at either end.
	Folder  string
	Options url.Values
}

// Parse reads a folder, a file:// URL, or a URL such as s3://bucket/folder?region=eu-west-1.
// resolved is the folder to use if given is no URL. Parse uses no network. Its errors follow the name of a key, and quote nothing that may be secret.
func Parse(given, resolved string) (Location, error) {
	scheme, rest, isURL := strings.Cut(given, "://")
	if scheme = strings.ToLower(scheme); scheme == "s3a" { // Hadoop's name
		scheme = "s3"
	}
	switch {
	case !isURL:
		return Location{Folder: resolved}, nil
	case scheme == "file" && strings.HasPrefix(rest, "/"):
		return Location{Folder: filepath.FromSlash(rest)}, nil
	case urlOptions[scheme] == nil:
		return Location{}, errors.New("must be a folder, or a URL that starts with s3://, gs://, azblob:// or file:///")
	}
	// The path is taken as written, like the cloud vendors' own tools do: "%" and "#" are plain characters.
	rest, query, _ := strings.Cut(rest, "?")
	bucket, folder, _ := strings.Cut(rest, "/")
	l := Location{Scheme: scheme, Bucket: bucket, Folder: strings.TrimSuffix(folder, "/")}
	switch {
	case strings.ContainsAny(bucket, ":@"):
		return Location{}, errors.New("must name a bucket, with no user, password or port; credentials come from the environment, and another S3 server is given as ?endpoint=URL")
	case !bucketName.MatchString(bucket):
		return Location{}, fmt.Errorf("must name a bucket, as in %s://bucket/folder", scheme)
	}
	if err := CheckFolder(l.Folder); err != nil {
		return Location{}, fmt.Errorf("the folder %w", err)
	}
	var err error
	if l.Options, err = url.ParseQuery(query); err != nil {
		return Location{}, errors.New(`the options after "?" must read name=value&name=value`)
	}
	return l, l.checkOptions()
}

func (l Location) checkOptions() error {
	known := urlOptions[l.Scheme]
	for _, name := range slices.Sorted(maps.Keys(l.Options)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("has an unknown option; %s:// takes %s; credentials come from the environment", l.Scheme, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(l.Options[name]) > 1 {
			return fmt.Errorf("has the option %s twice", name)
		}
	}
	if l.Options.Has("endpoint") {
		u, err := url.Parse(l.Options.Get("endpoint"))
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" {
			return errors.New("the endpoint must be a URL such as https://host:9000, with no user or password")
		}
	}
	return nil
}

// String leaves the options out.
func (l Location) String() string {
	if l.Scheme == "" {
		return l.Folder
	}
	return strings.TrimSuffix(l.Scheme+"://"+l.Bucket+"/"+l.Folder, "/")
}

// DiskOptions apply to local folders. Buckets need none.
type DiskOptions struct {
	// Scratch is the folder, within the root, for files that are not whole yet.
	// A store from Sub has its own. Listings leave those files out.
	Scratch string
	// Private keeps other users from reading the files.
	Private bool
	// Locked says that the caller holds a lock on the folder, takes no name twice, and does not mind if a
	// deleted file is back after a power loss. The store then needs no hard links, and syncs less.
	Locked bool
}

// A Driver opens a location in a bucket.
type Driver func(context.Context, Location) (Store, error)

var drivers = map[string]Driver{}

// Register makes Open use a driver for a scheme. Call it from an init function.
func Register(scheme string, driver Driver) { drivers[scheme] = driver }

// Open returns the store at l. Nothing is created before the first write.
func Open(ctx context.Context, l Location, options DiskOptions) (Store, error) {
	if l.Scheme == "" {
		dir, err := filepath.Abs(l.Folder)
		return InFolder(vfs.Disk{}, dir, options), err
	}
	driver := drivers[l.Scheme]
	if driver == nil {
		return nil, fmt.Errorf("%s: this program was built without a driver for %s://", l, l.Scheme)
	}
	return driver(ctx, l)
}
