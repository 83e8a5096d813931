// Package streamctl holds only the tests of the module's layout and of the links in its Markdown files.
// Package [streamctl/pipelines] is where a Go program starts.
package streamctl
