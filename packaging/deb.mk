# make deb: debhelper packages what make install has staged, so nothing is compiled twice.
DEB := $(abspath $(BUILD))/deb
DEB_VERSION ?= $(shell sed -n 's/.*PROFD_VERSION "\(.*\)"/\1/p' include/version.h)
DEB_MAINTAINER ?= $(shell { name=$$(git config user.name) && email=$$(git config user.email) && \
	echo "$$name <$$email>" || git log -1 --format='%an <%ae>'; } 2>/dev/null)

.PHONY: deb

deb: export MAINTAINER = $(DEB_MAINTAINER)
deb:
	@[ -n "$$MAINTAINER" ] || { echo "A package needs a maintainer, and git names none." \
		"Run: make deb DEB_MAINTAINER='NAME <ADDRESS>'" >&2; exit 1; }
	@packaging/dependencies install deb
	@rm -rf "$(DEB)"
	@$(MAKE) $(PARALLEL) --silent install DESTDIR="$(DEB)/stage" PREFIX=/usr \
		UNITDIR="$$(pkg-config --variable=systemdsystemunitdir systemd)"
	@cp -r packaging/debian "$(DEB)/stage"
	@printf 'Maintainer: %s\n' "$$MAINTAINER" | cat - packaging/debian/control >"$(DEB)/stage/debian/control"
	@printf 'profd (%s) unstable; urgency=medium\n\n  * Built by make deb.\n\n -- %s  %s\n' \
		"$(DEB_VERSION)" "$$MAINTAINER" "$$(date -R)" >"$(DEB)/stage/debian/changelog"
	@cd "$(DEB)/stage" && dpkg-buildpackage --build=binary --no-sign
	@echo "Install it with: sudo apt install" "$(DEB)"/profd_*.deb
