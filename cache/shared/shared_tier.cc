#include "cache/shared/shared_tier.h"

#include "cache/shared/addresses.h"

namespace isocache::cache {

std::unique_ptr<SharedTier> SharedTier::Start(Store& /*store*/, SharedTierOptions options) {
  if (!options.bucket.empty()) shared::ParseBucket(options.bucket);
  if (!options.s3_endpoint.empty()) shared::ParseEndpoint(options.s3_endpoint, "the S3 endpoint");
  if (!options.leases.empty()) shared::ParseValkey(options.leases);
  throw std::invalid_argument("this build checks the shared tier's addresses but cannot use them");
}

}  // namespace isocache::cache
