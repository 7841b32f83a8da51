accounts:
  - {accessKey: administrator, secretKey: development-only, admin: true, defaultTopicPerm: PUB|SUB, defaultGroupPerm: PUB|SUB}
  # An ordinary application's key, and one that may send nothing.
  - {accessKey: application, secretKey: development-only, admin: false, defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB}
  - {accessKey: consumer, secretKey: development-only, admin: false, defaultTopicPerm: SUB, defaultGroupPerm: SUB}
